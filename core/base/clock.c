#include "core/base/clock.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static _Atomic int64_t injected_ms;

void clock_inject(int64_t now_ms)
{
    injected_ms = now_ms;
}

static int64_t read_us(clockid_t clock)
{
    struct timespec now;

    if (injected_ms)
        return injected_ms * 1000;
    clock_gettime(clock, &now);
    return now.tv_sec * INT64_C(1000000) + now.tv_nsec / 1000;
}

int64_t clock_now_us(void)
{
    return read_us(CLOCK_MONOTONIC);
}

int64_t clock_now_ms(void)
{
    return clock_now_us() / 1000;
}

int64_t clock_wall_ms(void)
{
    return read_us(CLOCK_REALTIME) / 1000;
}

void clock_sleep_ms(int64_t duration_ms)
{
    struct timespec left = {duration_ms / 1000, duration_ms % 1000 * 1000000};

    while (duration_ms > 0 && nanosleep(&left, &left) < 0 && errno == EINTR)
        continue;
}

static struct tm calendar(int64_t wall_ms)
{
    const time_t seconds = wall_ms / 1000;
    struct tm parts = {0};

    gmtime_r(&seconds, &parts);
    return parts;
}

struct time_text time_to_text(int64_t wall_ms)
{
    const struct tm parts = calendar(wall_ms);
    struct time_text out = {0};
    const size_t length = strftime(out.text, sizeof out.text, "%Y-%m-%dT%H:%M:%S", &parts);

    snprintf(out.text + length, sizeof out.text - length, ".%03dZ", (int)(wall_ms % 1000));
    return out;
}

struct time_text time_to_session(int64_t wall_ms)
{
    const struct tm parts = calendar(wall_ms);
    struct time_text out = {0};

    strftime(out.text, sizeof out.text, "%Y_%m_%d_%H_%M_%S", &parts);
    return out;
}

json_t *time_to_json(int64_t wall_ms)
{
    return wall_ms ? json_string(time_to_text(wall_ms).text) : json_null();
}

int64_t time_from_json(const json_t *json)
{
    struct tm parts = {0};
    const char *rest =
        json_is_string(json) ? strptime(json_string_value(json), "%Y-%m-%dT%H:%M:%S.", &parts) : NULL;

    return rest ? timegm(&parts) * SECOND_MS + strtol(rest, NULL, 10) : 0;
}
