/* A gradient, and the requests that are refused. */
#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "stencilc.h"

#define OK(call) assert((call) == STENCILC_OK)
#define FAILS(call, words) assert((call) != STENCILC_OK && strstr(stencilc_error_message(), words))

static int stop(uint64_t done, uint64_t steps, void *context) {
    *(uint64_t *)context = steps;
    return done > 0;
}

int main(void) {
    stencilc_program *program;
    OK(stencilc_compile("precision f32  grid x = 2  steps 3  scalar rate = 2  field u  step { u *= rate }", NULL, &program));

    double start[] = {1, 2}, weight = 10;
    float data[] = {7, 16};
    const stencilc_input input = {"u", {start, sizeof(double), 1, {2}, {0}}};
    const stencilc_input fit = {"u", {data, sizeof(float), 1, {2}, {0}}};
    const stencilc_input dot = {"rate", {&weight, sizeof(double), 0, {0}, {0}}};
    const char *names[] = {"u", "rate"};
    stencilc_gradient_request request = {
        .inputs = &input, .input_count = 1, .sum = names, .sum_count = 1, .dot = &dot, .dot_count = 1,
        .fit = &fit, .fit_count = 1, .wrt = names, .wrt_count = 2, .memory = 16,
    };
    stencilc_gradient *gradient;
    stencilc_array by_u, by_rate;
    double objective;
    OK(stencilc_differentiate(program, &request, &gradient));
    OK(stencilc_gradient_objective(gradient, &objective));
    OK(stencilc_gradient_derivative(gradient, "u", &by_u));
    OK(stencilc_gradient_derivative(gradient, "rate", &by_rate));
    assert(by_u.ndim == 1 && by_u.element_size == sizeof(float) && by_rate.ndim == 0);
    printf("%g %g %g %g\n", objective, ((float *)by_u.data)[0], ((float *)by_u.data)[1], *(double *)by_rate.data);
    FAILS(stencilc_gradient_derivative(gradient, "v", &by_u), "not asked for");
    stencilc_gradient_free(gradient);

    uint64_t steps = 0;
    request.progress = stop, request.context = &steps, request.memory = 0;
    assert(stencilc_differentiate(program, &request, &gradient) == STENCILC_ERROR_RUN && !gradient && steps >= 6);
    request.memory = 15;
    FAILS(stencilc_differentiate(program, &request, &gradient), "16");
    request.fit = NULL;
    FAILS(stencilc_differentiate(program, &request, &gradient), "`fit` is NULL");
    FAILS(stencilc_differentiate(program, NULL, &gradient), "NULL");
    FAILS(stencilc_gradient_objective(NULL, &objective), "NULL");
    stencilc_program_free(program);
    return 0;
}
