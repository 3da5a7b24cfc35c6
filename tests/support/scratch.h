/* A temporary folder for a test, as cmocka's set-up and tear-down. The state is its real path. */
#pragma once

int scratch_set_up(void **state);
int scratch_tear_down(void **state);

#define SCRATCH_TEST(name) cmocka_unit_test_setup_teardown(name, scratch_set_up, scratch_tear_down)
