/* A PostgreSQL that was built against glibc 2.25 or older, as conda-forge's is, includes this. */
#include <locale.h>
