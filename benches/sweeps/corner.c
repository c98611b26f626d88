// corner.stencil in plain C, on one thread. NY and NX are given to the compiler. It returns the seconds of its steps.
#include <omp.h>

double corner(double (*g)[NX], long steps) {
    const double start = omp_get_wtime();
    while (steps--)
        for (long y = 1; y < NY; y++)
            for (long x = 1; x < NX; x++) g[y][x] = g[y - 1][x] + g[y][x - 1] - g[y - 1][x - 1];
    return omp_get_wtime() - start;
}
