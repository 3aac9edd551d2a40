/* How much of the CPUs that an experiment may use went to other programs. */
#ifndef SPINSHIM_TOOLS_EXPERIMENTS_AB_BUSY_H
#define SPINSHIM_TOOLS_EXPERIMENTS_AB_BUSY_H

struct busy_meter {
    double busy_ns; /* these two are readings from the start; NAN without /proc/stat */
    double all_ns;
    double own_ns; /* the caller adds the CPU time of each run; NAN if one was not measured */
};

struct busy_meter busy_start(void);

/* From 0 to 1, since the start. NAN if it is unknown, or the time is too short to tell. */
double busy_share(const struct busy_meter *meter);

#endif
