
/* Score-P's OPARI2 adapter calls these, which OPARI2 generates for a program that it instruments.
 * Python has no such regions. */
#include <stddef.h>

size_t POMP2_Get_num_regions(void) { return 0; }
void POMP2_Init_regions(void) {}
size_t POMP2_USER_Get_num_regions(void) { return 0; }
void POMP2_USER_Init_regions(void) {}
