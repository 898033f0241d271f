/* Facts that tracers put into names and strings, whatever the format. */
#pragma once

#include "store/model.h"

/* What a copy's name says, in any vendor's spelling. */
enum copy_direction copy_direction_in(const char *name);
enum memory_kind memory_kind_in(const char *text);

/* XLA's "regs:16 grid:1,1,1 ..." and "kind_src:pinned size:4 ...". What is absent is 0. */
struct launch_shape xla_shape_in(const char *details);
uint64_t xla_bytes_in(const char *details);

/* Whether a GPU zone of this name, such as "frame" or "Frame 12", only brackets a frame's work. */
bool names_a_frame(const char *name);
