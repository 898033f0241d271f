/* What stubs.S and the C code agree on. */
#pragma once

#define STUB_BYTES 16
#define LOOKUP_SLOTS 2048 /* after the exported names: one for each address that is looked up */

/* Offsets in struct gate_call. */
#define CALL_ARGUMENTS 0
#define CALL_FLOATS 48
#define CALL_SLOT 64
#define CALL_CALLER 72
#define CALL_BYTES 96

/* Stack arguments that are passed on. The longest driver call needs 88 bytes. */
#define STACK_ARGUMENT_BYTES 128
