/* What an operator types: targets, locations and command lines. Nothing is opened or contacted. */
#include "capture/targets/address.h"
#include "core/model/location.h"
#include "server/commands/commands.h"
#include "server/commands/service.h"
#include "tests/fuzz/fuzz.h"

static void check_address(const char *text)
{
    AUTO_ADDRESS struct address *address = NULL;
    struct error error = {0};

    if (address_parse(text, &address, &error) < 0) {
        require_clear(&error);
        return;
    }
    REQUIRE(text_is_name(address->name) && address->host_count > 0);
    for (size_t i = 0; i < address->host_count; i++)
        REQUIRE(!strpbrk(address->hosts[i], "/@?# ")); /* it goes into a URL */
}

static void check_location(const char *text)
{
    AUTO_FREE char *clean = NULL;
    AUTO_FREE char *again = NULL;
    struct error error = {0};

    if (location_clean(text, &clean, &error) < 0) {
        require_clear(&error);
        return;
    }
    REQUIRE(!strstr(clean, "/../") && !text_ends(clean, "/..") && location_within(clean, clean));
    REQUIRE(location_clean(clean, &again, &error) == 0 && text_equal(clean, again));
}

/* One argument a line. */
static void check_command_line(char *text)
{
    AUTO_COLLECT_ARGUMENTS struct collect_arguments arguments = {0};
    AUTO_SETTINGS struct settings settings = {0};
    struct error error = {0};
    char *argv[16] = {"command"};
    int argc = 1;

    while (text && argc < (int)COUNT(argv))
        argv[argc++] = strsep(&text, "\n");

    AUTO_COMMAND_LINE struct command_line collect = command_line_scan(&collect_command, argc, argv);
    AUTO_COMMAND_LINE struct command_line serve = command_line_scan(&serve_command, argc, argv);
    AUTO_COMMAND_LINE struct command_line perfetto = command_line_scan(&perfetto_command, argc, argv);

    if (perfetto.mistake.code)
        require_clear(&perfetto.mistake);
    if (collect_arguments_read(&collect, &arguments, &error) < 0)
        require_clear(&error);
    if (settings_read(&serve, &settings, &error) < 0)
        require_clear(&error);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = text_copy_n((const char *)data, size < 512 ? size : 512);

    check_address(text);
    check_location(text);
    check_command_line(text);
    return 0;
}
