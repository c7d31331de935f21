/* What the test programs share. Link with the meson dependency test_support. */
#ifndef TEST_SUPPORT_SUPPORT_H
#define TEST_SUPPORT_SUPPORT_H

#include "test/support/buffer.h"
#include "test/support/check.h"
#include "test/support/device.h"
#include "test/support/gate.h"
#include "test/support/product.h"
#include "test/support/simulator.h"
#include "test/support/worker.h"

#endif
