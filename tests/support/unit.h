/* cmocka, with the headers that it wants first. */
#ifndef SPINSHIM_TESTS_SUPPORT_UNIT_H
#define SPINSHIM_TESTS_SUPPORT_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#endif
