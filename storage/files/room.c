#include "storage/files/room.h"

#include <errno.h>
#include <libgen.h>
#include <sys/param.h>
#include <sys/statvfs.h>

#include "core/base/text.h"

#define MOST_USUAL_FLOOR (UINT64_C(5) << 30)
#define MEBIBYTES(bytes) ((double)(bytes) / (1 << 20))

static int64_t chosen_floor = ROOM_USUAL_FLOOR;

void room_set_floor(int64_t bytes)
{
    chosen_floor = bytes;
}

/* A disk that tells no size, as some FUSE ones do, passes. */
static int check(const struct statvfs *disk, const char *path, size_t more_bytes, struct error *error)
{
    const uint64_t size = (uint64_t)disk->f_blocks * disk->f_frsize,
                   left = (uint64_t)disk->f_bavail * disk->f_frsize;
    const uint64_t floor_bytes = chosen_floor < 0 ? MIN(size / 10, MOST_USUAL_FLOOR) : (uint64_t)chosen_floor;

    if (size == 0 || floor_bytes == 0 || left >= floor_bytes + more_bytes)
        return 0;
    return FAIL_HINT(error, ERROR_STORAGE,
                     "Free some space there, or use another disk. --min-free-bytes, or "
                     "PATHPROF_MIN_FREE_BYTES, sets how much is kept.",
                     "cannot write %s: No space left above the %.1f MiB that are kept free for the job; the "
                     "disk has %.1f MiB",
                     path, MEBIBYTES(floor_bytes), MEBIBYTES(left));
}

int room_check(const char *path, struct error *error)
{
    AUTO_FREE char *copy = text_copy(path);
    struct statvfs disk = {0};

    for (char *place = copy; statvfs(place, &disk) < 0 && errno == ENOENT && place[0] && place[1];)
        place = dirname(place);
    return check(&disk, path, 0, error);
}

int room_check_file(int file, const char *path, size_t more_bytes, struct error *error)
{
    struct statvfs disk = {0};

    fstatvfs(file, &disk);
    return check(&disk, path, more_bytes, error);
}
