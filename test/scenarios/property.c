/* Holds random calls of all 40 routines against the CPU reference, and checks that no other byte
 * of any operand's allocation changed. */
#include "test/scenarios/property.h"

#include <getopt.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char usage[] = "usage: property [OPTION]...\n"
                            "  --seed N        which cases to draw (1)\n"
                            "  --cases N       how many; they take the 40 routines in turn (400)\n"
                            "  --first N       index of the first, to replay a failure (0)\n"
                            "  --scale N       sizes go up to 28 N; large outputs are sampled (1)\n"
                            "  --devices LIST  devices to select, such as 0,0 (all)\n"
                            "  --memory LIST   of pageable,pinned,managed,legacy,pool,vmm (all)\n"
                            "The exit status is 0 if every case was right.\n";

enum {
    REFERENCE_BUDGET = 400000 /* multiplications a case */
};

static char current_case[512];

static void report_crash(int signal_number)
{
    if (write(STDERR_FILENO, current_case, strlen(current_case)) >= 0)
        raise(signal_number);
}

/* Checks the written elements, and resets them in `after` so that the rest can be compared. */
static const char *output_fault(const struct property_case *drawn, char *after)
{
    static char text[96];
    const struct test_call *call = &drawn->call;
    enum test_operand operand = test_routine_output(call->routine);
    struct test_shape shape = test_call_shape(call, operand);
    size_t size = test_routine_element_size(call->routine), ld = call->ld[operand];
    char *output = after + drawn->places[operand].offset * size;
    size_t elements = shape.rows * shape.columns;
    size_t stride = elements * (call->m + call->n + call->k) / REFERENCE_BUDGET + 1;

    for (size_t e = 0; e < elements; e++) {
        size_t i = e % shape.rows, j = e / shape.rows;
        if (!test_call_writes(call, i, j))
            continue;
        double complex value = test_element_get(call->routine->type, output, i + j * ld);
        bool sampled = (i + j * 7919) % stride == 0 || e == elements - 1;
        if (isnan(creal(value)) || (sampled && !test_reference_accepts(call, output, i, j))) {
            snprintf(text, sizeof text, "element (%zu, %zu) is wrong: %g%+gi", i, j, creal(value),
                     cimag(value));
            return text;
        }
    }
    for (size_t e = 0; e < elements; e++) {
        size_t i = e % shape.rows, j = e / shape.rows, at = (i + j * ld) * size;
        if (test_call_writes(call, i, j))
            memcpy(output + at, (const char *)call->data[operand] + at, size);
    }
    return NULL;
}

static const char *allocation_fault(const struct property_case *drawn, size_t index,
                                    const struct test_buffer *buffer)
{
    const char *fault = NULL;
    char *after = malloc(buffer->size);
    CHECK(after);
    test_buffer_download(buffer, after);
    if (drawn->places[test_routine_output(drawn->call.routine)].allocation == index)
        fault = output_fault(drawn, after);
    if (!fault && memcmp(after, drawn->allocations[index].before, buffer->size) != 0)
        fault = "bytes outside the output changed";
    free(after);
    return fault;
}

static bool case_is_right(const struct property_case *drawn, cublasXtHandle_t handle)
{
    struct test_call call = drawn->call;
    size_t size = test_routine_element_size(call.routine);
    struct test_buffer buffers[TEST_OPERAND_COUNT] = {0};
    for (size_t i = 0; i < TEST_OPERAND_COUNT; i++) {
        const struct property_allocation *plan = &drawn->allocations[i];
        if (!plan->elements)
            continue;
        buffers[i] = test_buffer_create(plan->kind, plan->device, plan->elements * size);
        test_buffer_upload(&buffers[i], plan->before);
    }
    for (size_t i = 0; i < TEST_OPERAND_COUNT; i++)
        call.data[i] =
            (char *)buffers[drawn->places[i].allocation].data + drawn->places[i].offset * size;

    CHECK_OK(cublasXtSetBlockDim(handle, drawn->block));
    cublasStatus_t status = test_call_issue(&call, handle);
    if (status)
        printf("%s: status %d\n", current_case, status);

    bool right = status == CUBLAS_STATUS_SUCCESS;
    for (size_t i = 0; i < TEST_OPERAND_COUNT; i++) {
        if (!buffers[i].data)
            continue;
        const char *fault = right ? allocation_fault(drawn, i, &buffers[i]) : NULL;
        if (fault) {
            printf("%s: %s\n", current_case, fault);
            right = false;
        }
        test_buffer_destroy(&buffers[i]);
    }
    fflush(stdout);
    return right;
}

static _Noreturn void usage_error(void)
{
    fputs(usage, stderr);
    exit(2);
}

static size_t parse_number(const char *text, size_t least)
{
    char *end;
    size_t number = strtoull(text, &end, 10);
    if (end == text || *end || *text == '-' || number < least)
        usage_error();
    return number;
}

static void parse_list(struct property_options *options, int option, char *list)
{
    for (char *word = strsep(&list, ","); word; word = strsep(&list, ",")) {
        if (option == 'd' && options->device_count < TEST_MAX_DEVICES)
            options->devices[options->device_count++] = (int)parse_number(word, 0);
        else if (option == 'm' && options->kind_count < TEST_MEMORY_KINDS)
            options->kinds[options->kind_count++] = test_memory_by_name(word);
        else
            usage_error();
    }
}

static struct property_options parse_options(int argc, char **argv)
{
    static const struct option known[] = {
        {"seed", required_argument, NULL, 's'},
        {"cases", required_argument, NULL, 'c'},
        {"first", required_argument, NULL, 'f'},
        {"scale", required_argument, NULL, 'x'},
        {"devices", required_argument, NULL, 'd'},
        {"memory", required_argument, NULL, 'm'},
        {0},
    };
    struct property_options options = {.seed = 1, .cases = 400, .scale = 1};
    for (int option; (option = getopt_long(argc, argv, "", known, NULL)) != -1;) {
        if (option == 's')
            options.seed = parse_number(optarg, 0);
        else if (option == 'c')
            options.cases = parse_number(optarg, 1);
        else if (option == 'f')
            options.first = parse_number(optarg, 0);
        else if (option == 'x')
            options.scale = parse_number(optarg, 1);
        else if (option == 'd' || option == 'm')
            parse_list(&options, option, optarg);
        else
            usage_error();
    }
    if (optind < argc)
        usage_error();
    if (!options.kind_count)
        for (enum test_memory kind = 0; kind < TEST_MEMORY_KINDS; kind++)
            options.kinds[options.kind_count++] = kind;
    return options;
}

int main(int argc, char **argv)
{
    struct property_options options = parse_options(argc, argv);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = report_crash, .sa_flags = SA_RESETHAND},
              NULL);
    test_use_device(0);
    cublasXtHandle_t handle = options.device_count
                                  ? test_xt_create(options.device_count, options.devices)
                                  : test_xt_create_on_all();
    size_t right = 0;
    for (size_t index = options.first; index < options.first + options.cases; index++) {
        struct property_case drawn = property_case_draw(&options, index);
        size_t used = (size_t)snprintf(current_case, sizeof current_case, "case %zu: ", index);
        property_case_describe(&drawn, current_case + used, sizeof current_case - used);
        right += case_is_right(&drawn, handle);
        property_case_free(&drawn);
    }
    CHECK_OK(cublasXtDestroy(handle));
    test_outcome("property", "%zu right of %zu", right, options.cases);
    test_print_counters();
    return right != options.cases;
}
