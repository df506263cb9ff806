AC_INIT([counter], [1.0])
AM_INIT_AUTOMAKE([foreign no-dependencies])
AC_PROG_CC
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
