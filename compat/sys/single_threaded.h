/* Stands in for the header of glibc 2.32. interpose/platform/substitutes.h defines its variable. */
