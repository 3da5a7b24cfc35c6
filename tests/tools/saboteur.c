/* An LD_PRELOAD library that moves the wall clock, hangs a mount, and makes writes and allocations fail.
 *
 * A test gives its orders while the program runs, through the shared file $SABOTEUR_ORDERS;
 * tests/e2e/support/faults/saboteur.py is the other side. */
#undef _FILE_OFFSET_BITS /* it would make pwrite another name for pwrite64 */

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

struct orders {
    _Atomic int64_t clock_offset_seconds;    /* the monotonic clock is left alone */
    _Atomic int64_t write_errno, sync_errno; /* for every file but the log */
    _Atomic int64_t any_caller;              /* else only the allocations made by `callers` count */
    _Atomic int64_t allocations;             /* counted so far */
    _Atomic int64_t fail_from, fail_until;   /* the counts at which they fail */
    _Atomic int64_t disk_hangs; /* calls on a path that has HUNG_MOUNT in it wait until this is 0 */
    _Atomic int64_t hung_calls; /* counted so far */
};

#define HUNG_MOUNT "hung-mount"

enum {
    MOST_CALLERS = 16
};

static struct orders no_orders, *orders = &no_orders;

/* The code of the program, SQLite and libmicrohttpd. gRPC is not here: it aborts without memory. */
static struct {
    uintptr_t start, size;
} callers[MOST_CALLERS];
static size_t caller_count;

/* The function that ours hides. */
#define REAL(name)                          \
    ({                                      \
        static void *_Atomic real;          \
        if (!real)                          \
            real = dlsym(RTLD_NEXT, #name); \
        (__typeof__(&(name)))real;          \
    })

static int note_caller(struct dl_phdr_info *object, size_t size, void *context)
{
    const char *name = object->dlpi_name;

    (void)size, (void)context;
    if (*name && !strstr(name, "libsqlite3") && !strstr(name, "libmicrohttpd"))
        return 0;
    for (int i = 0; i < object->dlpi_phnum && caller_count < MOST_CALLERS; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];

        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X) {
            callers[caller_count].start = object->dlpi_addr + segment->p_vaddr;
            callers[caller_count++].size = segment->p_memsz;
        }
    }
    return 0;
}

__attribute__((constructor)) static void read_orders(void)
{
    const char *path = getenv("SABOTEUR_ORDERS");
    const int file = path ? open(path, O_RDWR) : -1;
    void *shared = mmap(NULL, sizeof *orders, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);

    if (shared == MAP_FAILED)
        abort();
    close(file);
    dl_iterate_phdr(note_caller, NULL);
    orders = shared;
}

static bool allocation_fails(const void *caller)
{
    bool counts = orders->any_caller;

    for (size_t i = 0; i < caller_count; i++)
        counts |= (uintptr_t)caller - callers[i].start < callers[i].size;
    if (!counts)
        return false;

    const int64_t number = orders->allocations++;

    if (number >= orders->fail_until || number < orders->fail_from)
        return false;
    errno = ENOMEM;
    return true;
}

static bool disk_fails(int descriptor, int64_t code)
{
    struct stat status;

    if (!code || descriptor <= STDERR_FILENO || fstat(descriptor, &status) < 0 || !S_ISREG(status.st_mode))
        return false;
    errno = (int)code;
    return true;
}

static void wait_for_disk(const char *path)
{
    if (!orders->disk_hangs || !strstr(path, HUNG_MOUNT))
        return;
    orders->hung_calls++;
    while (orders->disk_hangs)
        usleep(5000);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved names */

void *malloc(size_t size)
{
    return allocation_fails(__builtin_return_address(0)) ? NULL : REAL(malloc)(size);
}

void *calloc(size_t count, size_t size)
{
    return allocation_fails(__builtin_return_address(0)) ? NULL : REAL(calloc)(count, size);
}

void *realloc(void *block, size_t size)
{
    return allocation_fails(__builtin_return_address(0)) ? NULL : REAL(realloc)(block, size);
}

ssize_t write(int descriptor, const void *data, size_t size)
{
    return disk_fails(descriptor, orders->write_errno) ? -1 : REAL(write)(descriptor, data, size);
}

ssize_t pwrite64(int descriptor, const void *data, size_t size, off64_t offset)
{
    return disk_fails(descriptor, orders->write_errno) ? -1 : REAL(pwrite64)(descriptor, data, size, offset);
}

int fsync(int descriptor)
{
    return disk_fails(descriptor, orders->sync_errno) ? -1 : REAL(fsync)(descriptor);
}

int fdatasync(int descriptor)
{
    return disk_fails(descriptor, orders->sync_errno) ? -1 : REAL(fdatasync)(descriptor);
}

char *realpath(const char *path, char *out)
{
    wait_for_disk(path);
    return REAL(realpath)(path, out);
}

int lstat64(const char *path, struct stat64 *status)
{
    wait_for_disk(path);
    return REAL(lstat64)(path, status);
}

int openat64(int folder, const char *path, int flags, ...)
{
    va_list arguments;

    va_start(arguments, flags);

    const mode_t mode = flags & O_CREAT ? va_arg(arguments, mode_t) : 0;

    va_end(arguments);
    wait_for_disk(path);
    return REAL(openat64)(folder, path, flags, mode);
}

int clock_gettime(clockid_t clock, struct timespec *now)
{
    const int result = REAL(clock_gettime)(clock, now);

    if (result == 0 && (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE))
        now->tv_sec += orders->clock_offset_seconds;
    return result;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
