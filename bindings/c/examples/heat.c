/* Heat spreads from one point of a periodic plate.
 *
 *     cargo build --release -p stencilc-c
 *     cc bindings/c/examples/heat.c -Ibindings/c/include target/release/libstencilc_c.a -lpthread -ldl -lm -o heat
 */
#include <stdio.h>
#include <stdlib.h>

#include "stencilc.h"

static const char source[] =
    "grid y = 100, x = 100  const rate = 0.1  field u  boundary u: periodic\n"
    "step { u += rate * laplace(u, 1)  record peak = max(u) }";

static void check(stencilc_status status) {
    if (status != STENCILC_OK) {
        fprintf(stderr, "%s\n", stencilc_error_message());
        exit(1);
    }
}

int main(void) {
    stencilc_options *options = stencilc_options_new();
    check(stencilc_options_set(options, "size", "200x300"));
    check(stencilc_options_define(options, "rate", "0.2"));

    stencilc_program *program;
    stencilc_simulation *sim;
    check(stencilc_compile(source, options, &program));
    check(stencilc_start(program, NULL, 0, 0, &sim));

    /* The field itself, which stays in place across runs. Its rows are padded, so go by the strides. */
    stencilc_array field;
    check(stencilc_field(sim, "u", &field));
    double *u = field.data;
    u[100 * field.strides[0] + 150 * field.strides[1]] = 1;

    stencilc_report report;
    check(stencilc_run(sim, 500, NULL, NULL, &report));
    printf("%.0f MLUP/s, predicted %.0f\n", report.mlups, report.predicted_mlups);

    double total = 0;
    for (size_t y = 0; y < field.shape[0]; y++)
        for (size_t x = 0; x < field.shape[1]; x++)
            total += u[y * field.strides[0] + x * field.strides[1]];
    printf("total heat: %f\n", total);

    stencilc_array peak;
    check(stencilc_record(sim, "peak", &peak));
    printf("peak after 2 steps: %f\n", ((const double *)peak.data)[1]);

    stencilc_simulation_free(sim);
    stencilc_program_free(program);
    stencilc_options_free(options);
    return 0;
}
