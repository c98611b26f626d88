/* What the header says of each function, bad arguments included. */
#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "stencilc.h"

#define OK(call) assert((call) == STENCILC_OK)
#define FAILS(call, kind, words) \
    assert((call) == STENCILC_ERROR_##kind && strstr(stencilc_error_message(), words))
#define NULL_IS_REFUSED(call) FAILS(call, ARGUMENT, "NULL")

static const char source[] =
    "precision f32  grid y = 2, x = 3  steps 10  field rate = 1  field twice = 2*rate  field u  points p = [[0, 0]]\n"
    "step { u += twice  record seen = u[@p] }";

static float at(stencilc_array array, size_t y, size_t x) {
    assert(array.element_size == sizeof(float) && array.ndim == 2);
    return ((float *)array.data)[y * array.strides[0] + x * array.strides[1]];
}

static void errors_have_kinds_and_messages(const stencilc_program *good) {
    stencilc_program *program = (stencilc_program *)good;
    FAILS(stencilc_compile("grid x = 9  field u  step { u = v }", NULL, &program), PROGRAM, ":1:33");
    assert(program == NULL);
    FAILS(stencilc_compile("\xff", NULL, &program), ARGUMENT, "UTF-8");

    stencilc_options *options = stencilc_options_new();
    FAILS(stencilc_options_set(options, "colour", "red"), ARGUMENT, "time_block");
    FAILS(stencilc_options_set(options, "threads", "-1"), ARGUMENT, "whole number");
    stencilc_options_free(options);

    stencilc_simulation *sim;
    double values[6] = {0};
    FAILS(stencilc_resume(good, "missing.npz", &sim), FILE, "missing.npz");
    const struct { stencilc_input input; const char *words; } wrong[] = {
        {{"rate", {values, 8, 2, {3, 2}, {0}}}, "transpose"},
        {{"rate", {values, 2, 2, {2, 3}, {0}}}, "element_size"},
        {{"rate", {values, 8, 99, {2, 3}, {0}}}, "ndim"},
        {{"rate", {values, 8, 2, {2, 3}, {(size_t)-3, 1}}}, "larger"},
        {{"rate", {NULL, 8, 2, {2, 3}, {0}}}, "NULL"},
        {{NULL, {values, 8, 2, {2, 3}, {0}}}, "NULL"},
        {{"speed", {values, 8, 2, {2, 3}, {0}}}, "speed"},
    };
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++)
        FAILS(stencilc_start(good, &wrong[i].input, 1, 0, &sim), ARGUMENT, wrong[i].words);
}

static void null_is_an_error(const stencilc_program *program) {
    stencilc_program *made;
    stencilc_simulation *sim;
    stencilc_array array;
    const char *text;
    uint64_t number;
    NULL_IS_REFUSED(stencilc_options_set(NULL, "size", "4"));
    NULL_IS_REFUSED(stencilc_options_define(NULL, "a", "4"));
    NULL_IS_REFUSED(stencilc_compile(NULL, NULL, &made));
    NULL_IS_REFUSED(stencilc_compile(source, NULL, NULL));
    NULL_IS_REFUSED(stencilc_warnings(NULL, &text));
    NULL_IS_REFUSED(stencilc_explain(program, NULL));
    NULL_IS_REFUSED(stencilc_start(NULL, NULL, 0, 0, &sim));
    NULL_IS_REFUSED(stencilc_start(program, NULL, 1, 0, &sim));
    NULL_IS_REFUSED(stencilc_resume(program, NULL, &sim));
    NULL_IS_REFUSED(stencilc_run(NULL, 1, NULL, NULL, NULL));
    NULL_IS_REFUSED(stencilc_report_json(NULL, &text));
    NULL_IS_REFUSED(stencilc_step(NULL, &number));
    NULL_IS_REFUSED(stencilc_steps_left(NULL, &number));
    NULL_IS_REFUSED(stencilc_field(NULL, "u", &array));
    NULL_IS_REFUSED(stencilc_record(NULL, "seen", &array));
    NULL_IS_REFUSED(stencilc_save(NULL, "u", "u.npy"));
    NULL_IS_REFUSED(stencilc_checkpoint(NULL, "state.npz"));
    stencilc_options_free(NULL);
    stencilc_program_free(NULL);
    stencilc_simulation_free(NULL);
}

static void inputs_records_and_checkpoints(const stencilc_program *program) {
    double fortran_order[] = {1, 4, 2, 5, 3, 6};
    float positions[] = {0, 1, 1, 2};
    stencilc_input inputs[] = {{"rate", {fortran_order, 8, 2, {2, 3}, {1, 2}}}, {"p", {positions, 4, 2, {2, 2}, {0}}}};
    stencilc_simulation *sim, *resumed;
    stencilc_array u, seen;
    const char *text;
    uint64_t steps;

    OK(stencilc_start(program, inputs, 2, 0, &sim));
    OK(stencilc_field(sim, "u", &u));
    OK(stencilc_run(sim, 3, NULL, NULL, NULL));
    assert(u.shape[0] == 2 && u.shape[1] == 3 && at(u, 0, 2) == 18 && at(u, 1, 0) == 24);
    FAILS(stencilc_field(sim, "seen", &u), ARGUMENT, "record");
    OK(stencilc_report_json(sim, &text));
    assert(strstr(text, "\"steps\":3"));
    OK(stencilc_save(sim, "u", "u.npy"));
    assert(remove("u.npy") == 0);
    OK(stencilc_checkpoint(sim, "state.npz"));
    stencilc_simulation_free(sim);

    OK(stencilc_resume(program, "state.npz", &resumed));
    OK(stencilc_steps_left(resumed, &steps));
    OK(stencilc_run(resumed, steps, NULL, NULL, NULL));
    OK(stencilc_record(resumed, "seen", &seen));
    const double *rows = seen.data;
    assert(seen.shape[0] == 10 && seen.shape[1] == 2 && rows[0] == 4 && rows[19] == 120);
    stencilc_simulation_free(resumed);
}

static int stop_at_100(uint64_t done, void *sim) {
    FAILS(stencilc_run(sim, 1, NULL, NULL, NULL), RUN, "another call");
    return done >= 100;
}

static void progress_cancels(stencilc_simulation *sim) {
    stencilc_report report;
    stencilc_array u;
    uint64_t t;
    OK(stencilc_run(sim, 1000000000, stop_at_100, sim, &report));
    OK(stencilc_step(sim, &t));
    OK(stencilc_field(sim, "u", &u));
    assert(report.cancelled && !report.converged && report.steps >= 100 && report.mlups > 0);
    assert(t == 7 + report.steps && at(u, 1, 1) == 2 * report.steps);
}

static int abandon(uint64_t steps_done, void *sim) {
    if (steps_done > 0) stencilc_abandon(sim);
    return 0;
}

static void scalars_and_lists(void) {
    stencilc_program *program;
    stencilc_simulation *sim;
    stencilc_array item;
    stencilc_report report;
    size_t length;
    double k = 2, items[2][2][3] = {{{0}}, {{0}, {0, 0, 5}}};
    const stencilc_input inputs[] = {{"k", {&k, 8, 0, {0}, {0}}}, {"f", {items, 8, 3, {2, 2, 3}, {0}}}};
    OK(stencilc_compile("precision f32  grid y = 2, x = 3  scalar k  field f = [0, 0]  step { f += k  k += 1 }", NULL, &program));
    OK(stencilc_start(program, inputs, 2, 0, &sim));
    OK(stencilc_run(sim, 1, NULL, NULL, NULL));
    OK(stencilc_scalar(sim, "k", &k));
    OK(stencilc_set_scalar(sim, "k", 10 * k));
    OK(stencilc_run(sim, 1, NULL, NULL, NULL));
    OK(stencilc_list_length(sim, "f", &length));
    OK(stencilc_field(sim, "f[1]", &item));
    assert(length == 2 && at(item, 1, 2) == 5 + 2 + 30);
    OK(stencilc_release(sim, "f"));
    FAILS(stencilc_field(sim, "f", &item), ARGUMENT, "f[0]");
    FAILS(stencilc_scalar(sim, "f", &k), ARGUMENT, "not a scalar");
    NULL_IS_REFUSED(stencilc_set_scalar(sim, NULL, 0));
    OK(stencilc_run(sim, (uint64_t)1 << 40, abandon, sim, &report));
    assert(report.cancelled);
    stencilc_simulation_free(sim);
    stencilc_program_free(program);
}

static void types_and_copies(void) {
    stencilc_program *program;
    stencilc_simulation *sim;
    stencilc_array bytes;
    stencilc_type type;
    size_t count;
    double values[4] = {2.5, 300, -1, 7};
    OK(stencilc_compile("grid x = 2  axis k = 2  field b[k, x]: u8  field h: f16  step { h = b[k = 0] / 4 }", NULL, &program));
    OK(stencilc_type_of(program, "b", &type));
    OK(stencilc_start(program, NULL, 0, 0, &sim));
    OK(stencilc_count(sim, "b", &count));
    OK(stencilc_set(sim, "b", values, count));
    OK(stencilc_field(sim, "b", &bytes));
    assert(type == STENCILC_U8 && count == 4 && bytes.element_size == 1 && bytes.ndim == 2);
    assert(((uint8_t *)bytes.data)[bytes.strides[0] + bytes.strides[1]] == 7);
    OK(stencilc_run(sim, 1, NULL, NULL, NULL));
    OK(stencilc_get(sim, "h", values, 2));
    assert(values[0] == 0.5 && values[1] == 63.75);
    FAILS(stencilc_get(sim, "h", values, 4), ARGUMENT, "has 2 values");
    FAILS(stencilc_set_complex(sim, "h", values, 2), ARGUMENT, "it is real");
    NULL_IS_REFUSED(stencilc_get(sim, "h", NULL, 2));
    NULL_IS_REFUSED(stencilc_set(sim, "h", NULL, 2));
    stencilc_simulation_free(sim);
    stencilc_program_free(program);
}

static void complex_pairs(void) {
    stencilc_program *program;
    stencilc_simulation *sim;
    double z[4] = {1, 2, 3, 4}, s[2] = {0, 1};
    OK(stencilc_compile("precision f32  grid x = 2  field z: complex  scalar s: complex  step { z *= s }", NULL, &program));
    OK(stencilc_start(program, NULL, 0, 0, &sim));
    OK(stencilc_set_complex(sim, "z", z, 2));
    OK(stencilc_set_complex(sim, "s", s, 1));
    OK(stencilc_run(sim, 1, NULL, NULL, NULL));
    OK(stencilc_get_complex(sim, "z", z, 2));
    assert(z[0] == -2 && z[1] == 1 && z[2] == -4 && z[3] == 3);
    FAILS(stencilc_get(sim, "z", z, 2), ARGUMENT, "is complex");
    stencilc_simulation_free(sim);
    stencilc_program_free(program);
}

static void files_in_and_out(const stencilc_program *program) {
    FILE *table = fopen("rate.csv", "w");
    assert(table && fputs("1;4\n2;5\n3;6,5\n", table) >= 0 && fclose(table) == 0);
    stencilc_input_file file = {"rate", "rate.csv", false};
    stencilc_simulation *sim, *later;
    FAILS(stencilc_start_with_files(program, NULL, 0, &file, 1, 0, &sim), FILE, "transpose");
    NULL_IS_REFUSED(stencilc_start_with_files(program, NULL, 0, NULL, 1, 0, &sim));
    file.transposed = true;
    OK(stencilc_start_with_files(program, NULL, 0, &file, 1, 0, &sim));

    stencilc_snapshots *frames;
    stencilc_save_options options = {"99%", 0.002};
    OK(stencilc_snapshots_new(sim, "u", "u.nc", NULL, &frames));
    OK(stencilc_run(sim, 2, NULL, NULL, NULL));
    OK(stencilc_snapshots_take(frames, sim));
    OK(stencilc_run(sim, 1, NULL, NULL, NULL));
    OK(stencilc_snapshots_finish(frames));
    NULL_IS_REFUSED(stencilc_snapshots_take(NULL, sim));
    OK(stencilc_save_with(sim, "seen", "seen.sgy", &options));
    options.range = "1..0";
    FAILS(stencilc_save_with(sim, "u", "u.png", &options), ARGUMENT, "larger");

    stencilc_array u;
    stencilc_input_file frame = {"u", "u.nc", false};
    OK(stencilc_start_with_files(program, NULL, 0, &frame, 1, 0, &later));
    OK(stencilc_field(later, "u", &u));
    assert(at(u, 0, 1) == 8 && at(u, 1, 2) == 26);
    stencilc_simulation_free(later);
    stencilc_simulation_free(sim);
}

int main(void) {
    stencilc_program *program;
    stencilc_simulation *sim;
    const char *text;
    assert(!*stencilc_error_message());
    OK(stencilc_compile(source, NULL, &program));
    OK(stencilc_warnings(program, &text));
    assert(!*text);
    OK(stencilc_explain(program, &text));
    assert(strstr(text, "MLUP/s"));

    errors_have_kinds_and_messages(program);
    null_is_an_error(program);
    inputs_records_and_checkpoints(program);
        scalars_and_lists();
    types_and_copies();
    complex_pairs();
    files_in_and_out(program);

    OK(stencilc_start(program, NULL, 0, 7, &sim));
    stencilc_program_free(program);
    progress_cancels(sim);
    stencilc_simulation_free(sim);
    puts(stencilc_version());
    return 0;
}
