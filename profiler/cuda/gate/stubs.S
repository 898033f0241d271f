/*
 * x86-64 entry points. Each driver function gets a stub that loads its slot number, and one
 * trampoline serves every signature by passing on all argument registers and enough of the stack.
 */
#include "profiler/cuda/gate/layout.h"

#define CALL(field) (STACK_ARGUMENT_BYTES + (field))(%rsp)

        .text
        .set slot, 0

        .macro stub
        endbr64
        mov $slot, %r11d
        jmp trampoline
        .balign STUB_BYTES
        .set slot, slot + 1
        .endm

        .macro exported name
        .globl \name
        .type \name, @function
\name:  stub
        .size \name, STUB_BYTES
        .endm

        .balign STUB_BYTES
        .globl gate_stubs
        .hidden gate_stubs
gate_stubs:
        .cfi_startproc
#define ENTRY_POINT(name) exported name
#include "entry_points.inc"
        .rept LOOKUP_SLOTS
        stub
        .endr
        .cfi_endproc

        .type trampoline, @function
trampoline:
        .cfi_startproc
        push %rbp
        .cfi_def_cfa_offset 16
        .cfi_offset %rbp, -16
        mov %rsp, %rbp
        .cfi_def_cfa_register %rbp
        sub $(STACK_ARGUMENT_BYTES + CALL_BYTES), %rsp
        mov %rdi, CALL(CALL_ARGUMENTS)
        mov %rsi, CALL(CALL_ARGUMENTS + 8)
        mov %rdx, CALL(CALL_ARGUMENTS + 16)
        mov %rcx, CALL(CALL_ARGUMENTS + 24)
        mov %r8, CALL(CALL_ARGUMENTS + 32)
        mov %r9, CALL(CALL_ARGUMENTS + 40)
        movq %xmm0, CALL(CALL_FLOATS)
        movq %xmm1, CALL(CALL_FLOATS + 8)
        mov %r11, CALL(CALL_SLOT)
        mov 8(%rbp), %rax
        mov %rax, CALL(CALL_CALLER)
        lea CALL(0), %rdi
        call gate_enter
        .set at, 0
        .rept STACK_ARGUMENT_BYTES / 8
        mov (16 + at)(%rbp), %rdi
        mov %rdi, at(%rsp)
        .set at, at + 8
        .endr
        mov CALL(CALL_ARGUMENTS), %rdi
        mov CALL(CALL_ARGUMENTS + 8), %rsi
        mov CALL(CALL_ARGUMENTS + 16), %rdx
        mov CALL(CALL_ARGUMENTS + 24), %rcx
        mov CALL(CALL_ARGUMENTS + 32), %r8
        mov CALL(CALL_ARGUMENTS + 40), %r9
        movq CALL(CALL_FLOATS), %xmm0
        movq CALL(CALL_FLOATS + 8), %xmm1
        call *%rax
        lea CALL(0), %rdi
        mov %rax, %rsi
        call gate_leave
        leave
        .cfi_def_cfa %rsp, 8
        ret
        .cfi_endproc
        .size trampoline, . - trampoline

/* It jumps rather than calls, because RTLD_NEXT and RTLD_DEFAULT depend on who the caller is. */
        .globl dlsym
        .type dlsym, @function
dlsym:
        .cfi_startproc
        endbr64
        sub $24, %rsp
        .cfi_adjust_cfa_offset 24
        mov %rdi, (%rsp)
        mov %rsi, 8(%rsp)
        call lookup_route
        mov (%rsp), %rdi
        mov 8(%rsp), %rsi
        add $24, %rsp
        .cfi_adjust_cfa_offset -24
        jmp *%rax
        .cfi_endproc
        .size dlsym, . - dlsym

        .section .note.GNU-stack, "", @progbits
