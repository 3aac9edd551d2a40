#include "tools/experiments/measured.h"

#include <math.h>

/* Up to here a double holds every whole number. */
#define EXACT_MAX 0x1p53

static const struct unit_text unmeasured = {"-"};

struct unit_text measured_number(double number)
{
    struct unit_text result;
    if (!isfinite(number))
        return unmeasured;
    if (number == 0 || (number >= 1 && number < EXACT_MAX))
        return human_number(number);
    snprintf(result.text, sizeof result.text, "%.3g", number);
    return result;
}

struct unit_text measured_time(double nanoseconds)
{
    return nanoseconds < 0x1p63 ? human_time((uint64_t)round(nanoseconds)) : unmeasured;
}

struct unit_text measured_ratio(double ratio)
{
    struct unit_text result;
    if (!isfinite(ratio))
        return unmeasured;
    /* Near 1, a third decimal often decides the verdict. */
    if (ratio >= 0.1 && ratio < 100)
        snprintf(result.text, sizeof result.text, "%.*f", fabs(ratio - 1) < 0.01 ? 3 : 2, ratio);
    else
        snprintf(result.text, sizeof result.text, "%.3g", ratio);
    return result;
}

json_t *measured_json(double number)
{
    if (!isfinite(number))
        return json_null();
    if (number == floor(number) && fabs(number) < EXACT_MAX)
        return json_integer((json_int_t)number);
    return json_real(number);
}

void measured_write_csv(FILE *out, double number)
{
    fputc(',', out);
    if (isfinite(number))
        fprintf(out, number == floor(number) ? "%.15g" : "%.10g", number);
}
