#pragma once

/* The readable form of a C++ symbol, or a copy of any other name. The caller frees it. */
char *demangle(const char *symbol);
