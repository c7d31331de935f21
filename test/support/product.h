/* The dgemm that most scenarios make: square, C = A B, with small whole numbers so that the right
 * answer is exact. A is constant, so that the fill_f64 kernel can be its writer. */
#ifndef TEST_SUPPORT_PRODUCT_H
#define TEST_SUPPORT_PRODUCT_H

#include <cublasXt.h>

#include "test/support/buffer.h"

#define TEST_PRODUCT_A 2.0        /* every element of A, as the check expects it */
#define TEST_PRODUCT_OLD_C (-7.0) /* every element of C before the call */

struct test_product {
    size_t n;
    struct test_buffer a, b, c;
};

size_t test_product_bytes(size_t n);

/* All three operands of one kind on one device, loaded. */
struct test_product test_product_create(size_t n, enum test_memory kind, int device);
/* Gives A, B and C their values, for a product whose buffers the caller chose or has used. */
void test_product_load(const struct test_product *product);
void test_product_destroy(struct test_product *product);

cublasStatus_t test_product_run(const struct test_product *product, cublasXtHandle_t handle);
bool test_product_is_right(const struct test_product *product);
/* "right", "wrong" or "status N". The text lasts until the thread's next call. */
const char *test_product_verdict(const struct test_product *product, cublasStatus_t status);

/* Sets, or compares, every double of a buffer. */
void test_buffer_fill(const struct test_buffer *buffer, double value);
bool test_buffer_holds(const struct test_buffer *buffer, double value);

#endif
