/* Compares the first bytes of two strings before it calls strcmp. In a search through names, most
 * differ there. The function's address stays the C library's, and a source that is compiled with
 * -fno-builtin, and so may have a strcmp of its own, is left alone.
 *
 * The line directive keeps this file's path out of the debug information. */
#line 1 "hotforge/inline_strcmp.h"
#if !defined __ASSEMBLER__ && !defined __cplusplus && !defined __GFORTRAN__ && !defined strcmp
#if defined __OPTIMIZE__ && __STDC_HOSTED__ && __has_builtin(strcmp)
#pragma GCC system_header
extern __inline __attribute__((__gnu_inline__, __always_inline__, __artificial__)) int
strcmp(const char *__first, const char *__second) {
    int __difference = *(const unsigned char *)__first - *(const unsigned char *)__second;
    return __difference ? __difference : __builtin_strcmp(__first, __second);
}
#endif
#endif
