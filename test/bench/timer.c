/* Times calls for scripts/bench. Each line of standard input asks for one measurement, and is
 * answered by one line of JSON:
 *
 *     machine BYTES
 *     xt|cublas ROUTINE M N K KIND_A KIND_B KIND_C BLOCK PINNING REPEATS SECONDS FLAGS
 *
 * A measurement has a new handle. After its first call it makes at least REPEATS more, and goes on
 * until the calls have taken SECONDS. BLOCK 0 leaves Xt's block size alone. problem.h has the
 * FLAGS. */
#include "test/bench/problem.h"
#include "test/support/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_REPEATS = 200,
    COPY_REPEATS = 5,
    MAX_WORDS = 13,
};

struct measurement {
    struct problem problem;
    cublasXtHandle_t xt; /* NULL for plain cuBLAS */
    cublasHandle_t plain;
    size_t repeats;
    double seconds;
    cublasStatus_t status;
};

static double time_call(struct measurement *m)
{
    double start = test_seconds();
    if (m->xt) {
        m->status = test_call_issue(&m->problem.call, m->xt);
    } else {
        m->status = problem_issue_resident(&m->problem, m->plain);
        CHECK_OK(cuStreamSynchronize(NULL));
    }
    return test_seconds() - start;
}

/* The first call and the last are checked. */
static void measure(struct measurement *m)
{
    long long fast_before = test_counter("fast");
    double spent = 0;
    bool right = true, last = false;
    size_t calls = 0;
    printf("{\"ms\": [");
    for (; !m->status && !last; calls++) {
        last = calls >= MAX_REPEATS || (calls > 0 && calls >= m->repeats && spent >= m->seconds);
        bool checked = m->xt && (calls == 0 || last);
        if (checked || (m->xt && problem_consumes_output(&m->problem)))
            problem_reset(&m->problem);
        double seconds = time_call(m);
        spent += seconds;
        printf("%s%.5f", calls ? ", " : "", seconds * 1e3);
        if (checked && !m->status)
            right &= problem_is_solved(&m->problem);
        last |= calls == 0 && m->repeats == 0 && spent >= m->seconds;
    }
    printf("], \"status\": %d, \"right\": %s, \"fast_calls\": %lld}\n", m->status,
           right ? "true" : "false", test_counter("fast") - fast_before);
}

static size_t number(const char *word)
{
    char *end;
    size_t value = strtoull(word, &end, 10);
    CHECK(end != word && !*end);
    return value;
}

static void answer_measurement(char **words)
{
    enum test_memory kinds[] = {test_memory_by_name(words[5]), test_memory_by_name(words[6]),
                                test_memory_by_name(words[7])};
    struct measurement m = {
        .problem = problem_create(words[1], number(words[2]), number(words[3]), number(words[4]),
                                  words[12], kinds),
        .repeats = number(words[10]),
        .seconds = strtod(words[11], NULL),
    };
    if (strcmp(words[0], "xt") == 0) {
        m.xt = test_xt_create(1, (int[]){0});
        if (number(words[8]))
            CHECK_OK(cublasXtSetBlockDim(m.xt, (int)number(words[8])));
        if (number(words[9]))
            CHECK_OK(cublasXtSetPinningMemMode(m.xt, CUBLASXT_PINNING_ENABLED));
    } else {
        CHECK_OK(cublasCreate(&m.plain));
    }
    measure(&m);
    CHECK_OK(m.xt ? cublasXtDestroy(m.xt) : cublasDestroy(m.plain));
    problem_destroy(&m.problem);
}

/* Bytes a second each way, at best, while `up` bytes go up and `down` others come down. Where
 * neither is 0, they are equal. */
static double copy_rate(CUdeviceptr device, CUdeviceptr host, size_t up, size_t down)
{
    double best = 0;
    CUstream streams[2];
    for (int i = 0; i < 2; i++)
        CHECK_OK(cuStreamCreate(&streams[i], CU_STREAM_NON_BLOCKING));
    for (int i = 0; i < COPY_REPEATS; i++) {
        double start = test_seconds();
        if (up)
            CHECK_OK(cuMemcpyAsync(device, host, up, streams[0]));
        if (down)
            CHECK_OK(cuMemcpyAsync(host + up, device + up, down, streams[1]));
        CHECK_OK(cuCtxSynchronize());
        double rate = (double)(up ? up : down) / (test_seconds() - start);
        best = rate > best ? rate : best;
    }
    for (int i = 0; i < 2; i++)
        CHECK_OK(cuStreamDestroy(streams[i]));
    return best;
}

static void answer_machine(size_t size)
{
    char name[128];
    int driver, cublas[2];
    CHECK_OK(cuDeviceGetName(name, sizeof name, 0));
    CHECK_OK(cuDriverGetVersion(&driver));
    CHECK_OK(cublasGetProperty(MAJOR_VERSION, &cublas[0]));
    CHECK_OK(cublasGetProperty(MINOR_VERSION, &cublas[1]));
    void *host = data_operand(TEST_PINNED, TEST_C, size / sizeof(double), sizeof(double));
    struct test_buffer device = test_buffer_create(TEST_LEGACY, 0, size);
    CUdeviceptr near = (CUdeviceptr)device.data, far = (CUdeviceptr)host;
    double up = copy_rate(near, far, size, 0), down = copy_rate(near, far, 0, size);
    double both = copy_rate(near, far, size / 2, size / 2);
    test_buffer_destroy(&device);
    printf("{\"gpu\": \"%s\", \"cuda\": \"%d.%d\", \"cublas\": \"%d.%d\", \"up\": %.0f, "
           "\"down\": %.0f, \"both\": %.0f}\n",
           name, driver / 1000, driver % 1000 / 10, cublas[0], cublas[1], up, down, both);
}

int main(void)
{
    test_use_device(0);
    for (char line[256]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        char *words[MAX_WORDS], *rest = line;
        size_t count = 0;
        while (count < MAX_WORDS && (words[count] = strtok_r(rest, " \n", &rest)))
            count++;
        if (count == 2 && strcmp(words[0], "machine") == 0) {
            answer_machine(number(words[1]));
        } else {
            CHECK(count == MAX_WORDS);
            answer_measurement(words);
        }
    }
    return 0;
}
