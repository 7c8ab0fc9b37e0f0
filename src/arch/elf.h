// The CPU's numbers in ELF files.
//
//     kElfMachine, StoresSymbolAddress
#pragma once

#include "arch/choose.h"

#include DOWSE_ARCH_HEADER(elf.h)
