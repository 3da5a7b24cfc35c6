/* Deadlines use the monotonic clock; the wall clock only labels things. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#define SECOND_MS INT64_C(1000)
#define MINUTE_MS (60 * SECOND_MS)
#define HOUR_MS (60 * MINUTE_MS)
#define DAY_MS (24 * HOUR_MS)

int64_t clock_now_ms(void);
int64_t clock_now_us(void);
int64_t clock_wall_ms(void);
void clock_sleep_ms(int64_t duration_ms);

/* For tests: both clocks stand still at this time, until the next call. */
void clock_inject(int64_t now_ms);

struct time_text {
    char text[32];
};

/* 2026-12-25T09:30:00.123Z */
struct time_text time_to_text(int64_t wall_ms);

/* 2026_12_25_09_30_00, as JAX names its sessions. */
struct time_text time_to_session(int64_t wall_ms);

/* The time 0 is null. */
json_t *time_to_json(int64_t wall_ms);
int64_t time_from_json(const json_t *json);
