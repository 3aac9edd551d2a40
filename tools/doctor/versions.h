/* Whether one glibc has all that a library asks of it, by the symbol versions in the two files. */
#ifndef SPINSHIM_TOOLS_DOCTOR_VERSIONS_H
#define SPINSHIM_TOOLS_DOCTOR_VERSIONS_H

struct glibc_version {
    char text[32]; /* "2.28"; empty if the file has none or cannot be read */
};

struct glibc_version glibc_needed_by(const char *library);
struct glibc_version glibc_offered_by(const char *libc);

#endif
