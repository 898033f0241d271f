#include <math.h>

#include "queries/compare/comparison.h"

void noise_add(struct noise *noise, double weight, double variance, double count)
{
    double term;

    if (count < 2)
        return;
    term = weight * weight * fmax(variance, 0) / count;
    noise->variance += term;
    noise->spread += term * term / (count - 1);
    noise->known = true;
}

/* Student's t at 97.5%. Rounding the degrees of freedom down errs towards a wider interval. */
static double t_quantile(double freedom)
{
    static const double few[] = {12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262};
    double whole = fmax(1, floor(freedom + 1e-9));
    size_t listed = COUNT_OF(few);

    if (whole <= (double)listed)
        return few[(size_t)whole - 1];
    return 1.95996 + 2.3723 / whole + 3.1 / (whole * whole);
}

double noise_margin(const struct noise *noise)
{
    if (!noise->known)
        return -1;
    if (noise->spread <= 0)
        return 0;
    return t_quantile(noise->variance * noise->variance / noise->spread) * sqrt(noise->variance);
}
