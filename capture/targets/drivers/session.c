/* Runs a blocking driver on a worker, and carries its reports to the engine's thread. */
#include <ctype.h>
#include <stdlib.h>

#include "analysis/analysis.h"
#include "capture/engine/capture.h"

struct report {
    void (*deliver)(const struct report *report);
    struct capture *capture;
    char *name;
    enum trace_state state;
    struct error error;
    int64_t bytes;
};

char *host_file_name(const char *host)
{
    char *name = text_format("%.220s" XPLANE_SUFFIX, host);

    for (char *c = name; *c; c++)
        if (!isalnum((unsigned char)*c) && (c == name || (*c != '.' && *c != '-')))
            *c = '_';
    return name;
}

static void run(void *context)
{
    struct capture *capture = context;

    capture->driver->run(&capture->session);
}

static void after_run(void *context)
{
    capture_on_driven(context);
}

void session_start(struct capture *capture)
{
    engine_work(capture->engine, run, after_run, capture);
}

static void receive(void *context)
{
    AUTO_FREE struct report *report = context;

    report->deliver(report);
    free(report->name);
}

static void send_report(struct session *session, struct report report)
{
    struct report *copy = NEW(struct report);

    *copy = report;
    copy->capture = CONTAINER_OF(session, struct capture, session);
    engine_post(copy->capture->engine, receive, copy);
}

static void deliver_host(const struct report *report)
{
    capture_on_host(report->capture, report->name, report->state, &report->error);
}

void session_report_host(struct session *session, const char *name, enum trace_state state,
                         const struct error *error)
{
    send_report(session, (struct report){deliver_host, .name = text_copy(name), .state = state,
                                         .error = error ? *error : (struct error){0}});
}

static void deliver_incoming(const struct report *report)
{
    capture_on_incoming(report->capture, report->bytes);
}

void session_report_incoming(struct session *session, int64_t bytes)
{
    send_report(session, (struct report){deliver_incoming, .bytes = bytes});
}

static void deliver_file(const struct report *report)
{
    capture_on_file(report->capture, report->name, report->bytes);
}

void session_report_file(struct session *session, const char *name, int64_t bytes)
{
    send_report(session, (struct report){deliver_file, .name = text_copy(name), .bytes = bytes});
}
