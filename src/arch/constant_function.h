// Works out what a function returns without running it, if it only returns a constant.
//
//     ConstantReturnedBy
#pragma once

#include "arch/choose.h"

#include DOWSE_ARCH_HEADER(constant_function.h)
