/* Only this library's file name matters; see probes/mstx/gates.h. */
typedef int nothing_is_defined;
