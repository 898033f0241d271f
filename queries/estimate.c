/*
 * A t interval trusts the spread that it sees, so a few windows that agree by chance give a narrow,
 * wrong one. This follows Gaffke's bound for the mean of bounded values instead: a
 * Dirichlet-weighted mean of the windows and of one more, unseen, that holds the worst value. For
 * windows that are all busy or all idle that is the Clopper-Pearson interval, and with many windows
 * it nears the t interval. A beta distribution with the same moments stands in for the mean's own.
 */
#include "queries/estimate.h"

#include <math.h>
#include <stdbool.h>

#include "util/number.h"

#define TAIL 0.025

void windows_weigh(struct window_sample *windows, size_t count, struct interval run)
{
    for (size_t i = 0; i < count; i++) {
        const struct interval *at = &windows[i].at;
        double before = i ? (double)max_i64(at->start_ns - windows[i - 1].at.end_ns, 0) / 2 : -1;
        double after =
            i + 1 < count ? (double)max_i64(windows[i + 1].at.start_ns - at->end_ns, 0) / 2 : -1;

        /* The outer windows do not stand for a long start-up or shutdown that none could see. */
        if (before < 0)
            before = fmin(fmax(after, 0), fmax((double)at->start_ns - (double)run.start_ns, 0));
        if (after < 0)
            after = fmin(before, fmax((double)run.end_ns - (double)at->end_ns, 0));
        windows[i].weight = before + (double)(at->end_ns - at->start_ns) + after;
    }
}

static double log_gamma(double x)
{
    int sign;

    return lgamma_r(x, &sign);
}

/* The regularised incomplete beta function, by Lentz's continued fraction. */
static double beta_cdf(double x, double a, double b)
{
    bool flipped = x > (a + 1) / (a + b + 2);
    double p = flipped ? b : a, q = flipped ? a : b, z = flipped ? 1 - x : x;
    double front =
        exp(log_gamma(p + q) - log_gamma(p) - log_gamma(q) + p * log(z) + q * log1p(-z)) / p;
    double fraction = 1, c = 1, d = 0, tail;

    for (int i = 1; i < 2000; i++) {
        double m = floor(i / 2.0);
        double term = i % 2 ? -(p + m) * (p + q + m) * z / ((p + 2 * m) * (p + 2 * m + 1))
                            : m * (q - m) * z / ((p + 2 * m - 1) * (p + 2 * m));

        d = 1 + term * d;
        c = 1 + term / c;
        d = 1 / (fabs(d) < 1e-30 ? 1e-30 : d);
        c = fabs(c) < 1e-30 ? 1e-30 : c;
        fraction *= c * d;
        if (fabs(c * d - 1) < 1e-9)
            break;
    }
    tail = front / fraction;
    return flipped ? 1 - tail : tail;
}

static double beta_lower_quantile(double a, double b)
{
    double low = 0, high = 1;

    for (int i = 0; i < 16; i++) {
        double middle = (low + high) / 2;

        *(beta_cdf(middle, a, b) < TAIL ? &low : &high) = middle;
    }
    return low;
}

/* The lower bound on the mean of values from 0 to `top`, from their mean and mean square. */
static double lower_bound(double mean, double square, double top, double windows)
{
    double total = windows + 1, variance, size;

    if (!(mean > 1e-9 && top > 0))
        return 0;
    mean *= windows / total / top;
    square *= windows / total / (top * top);
    variance = (square - mean * mean) / (total + 1);
    size = mean * (1 - mean) / variance - 1;
    return top * beta_lower_quantile(mean * size, (1 - mean) * size);
}

struct estimate windows_estimate(const struct window_sample *windows, size_t count)
{
    double weight = 0, weight_squares = 0, observed = 0, mean = 0, square = 0, least = 1, most = 0;
    double effective, unseen, low, high;

    for (size_t i = 0; i < count; i++) {
        const struct window_sample *window = &windows[i];

        weight += window->weight;
        weight_squares += window->weight * window->weight;
        observed += window->observed_ns;
        mean += window->weight * window->share;
        square += window->weight * window->share * window->share;
        least = fmin(least, window->share);
        most = fmax(most, window->share);
    }
    if (!(weight > 0))
        return (struct estimate){0, 0, 1, 0, 1};
    mean /= weight;
    square /= weight;
    effective = weight * weight / weight_squares;
    low = lower_bound(mean, square, most, effective);
    high = 1 - lower_bound(1 - mean, 1 - 2 * mean + square, 1 - least, effective);
    /* Observed time holds no doubt. One window alone has no neighbour to say what it stands for. */
    unseen = count > 1 ? fmax(1 - observed / weight, 0) : 1;
    return (struct estimate){mean, mean - unseen * fmax(mean - low, 0),
                             mean + unseen * fmax(high - mean, 0), least, most};
}
