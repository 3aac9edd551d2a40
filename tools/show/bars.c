#include "tools/show/bars.h"

void bars_from(struct bars *bars, const uint64_t counts[HISTOGRAM_BUCKETS], unsigned room)
{
    unsigned first = 0;
    unsigned end = HISTOGRAM_BUCKETS;
    while (first < end && counts[first] == 0)
        first++;
    while (first < end && counts[end - 1] == 0)
        end--;
    unsigned step = (end - first + room - 1) / room;
    *bars = (struct bars){0};
    for (unsigned bucket = first; bucket < end;) {
        struct bar *bar = &bars->items[bars->count++];
        bar->least = bucket == 0 ? 0 : histogram_bound(bucket - 1) + 1;
        for (unsigned i = 0; i < step && bucket < HISTOGRAM_BUCKETS; i++, bucket++) {
            bar->count += counts[bucket];
            bar->most = histogram_bound(bucket);
        }
        bars->total += bar->count;
        if (bar->count > bars->tallest)
            bars->tallest = bar->count;
    }
}
