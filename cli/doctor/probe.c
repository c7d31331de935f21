/* The entry point of the doctor's children: internal-probe NAME CUBLAS. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#include "cli/commands.h"
#include "cli/common/emit.h"
#include "cli/common/status.h"
#include "cli/doctor/gpu.h"
#include "cli/doctor/outcome.h"
#include "cli/doctor/probes.h"

static void start_driver(void)
{
    const char *complaint = gpu_open_driver();
    if (complaint)
        gpu_conclude(OUTCOME_SKIPPED, "there is no NVIDIA driver (%s)", complaint);
    CUresult result = CU(cuInit)(0);
    if (result == CUDA_ERROR_STUB_LIBRARY)
        gpu_conclude(OUTCOME_SKIPPED, "there is no NVIDIA driver (" DRIVER_LIBRARY " is the "
                                      "toolkit's stub; take its folder off LD_LIBRARY_PATH)");
    if (result == CUDA_ERROR_NO_DEVICE || (result == CUDA_SUCCESS && gpu_device_count() == 0))
        gpu_conclude(OUTCOME_SKIPPED, "the driver sees no GPU (is CUDA_VISIBLE_DEVICES set, or is "
                                      "this a login node?)");
    if (result != CUDA_SUCCESS)
        gpu_conclude(OUTCOME_SKIPPED, "the driver does not start (cuInit gave %s)",
                     gpu_result_name(result));
}

static void start_cublas(const char *name)
{
    const char *complaint = gpu_open_cublas(name);
    if (complaint)
        gpu_conclude(OUTCOME_SKIPPED, "%s", complaint);
}

/* Leaves the answer open. */
static void begin_library(void *function, const char *version)
{
    Dl_info place = {0};
    dladdr(function, &place);
    emit_begin(false);
    emit_text("outcome", OUTCOME_RIGHT);
    emit_text("path", place.dli_fname);
    emit_text("version", version);
}

static void describe_device(int device)
{
    char name[256] = "";
    size_t bytes = 0;
    CU(cuDeviceGetName)(name, sizeof name - 1, device);
    CU(cuDeviceTotalMem_v2)(&bytes, device);
    char capability[32];
    snprintf(capability, sizeof capability, "%d.%d",
             gpu_attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
             gpu_attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
    emit_object(NULL);
    emit_text("name", name);
    emit_amount("memory_bytes", bytes);
    emit_text("capability", capability);
    emit_object_end();
}

static void describe_driver(void)
{
    int number = 0;
    CU_OK(cuDriverGetVersion, &number);
    char version[32];
    snprintf(version, sizeof version, "%d.%d", number / 1000, number % 1000 / 10);
    int count = gpu_device_count();
    begin_library(gpu_driver_function("cuGetErrorString"), version);
    emit_array("devices");
    for (int device = 0; device < count; device++)
        describe_device(device);
    emit_array_end();
    emit_end();
}

static void describe_cublas(void)
{
    int parts[3] = {0};
    BLAS_OK(cublasGetProperty, MAJOR_VERSION, &parts[0]);
    BLAS_OK(cublasGetProperty, MINOR_VERSION, &parts[1]);
    BLAS_OK(cublasGetProperty, PATCH_LEVEL, &parts[2]);
    char version[48];
    snprintf(version, sizeof version, "%d.%d.%d", parts[0], parts[1], parts[2]);
    begin_library(gpu_cublas_function("cublasGetProperty"), version);
    emit_end();
}

int probe_main(int argc, char **argv)
{
    if (argc != 3)
        message_die("this command is for xtfix doctor's own use");
    const char *name = argv[1];
    /* Some probes are meant to crash, and must leave no core. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    if (strcmp(name, PROBE_CUBLAS) == 0) {
        start_cublas(argv[2]);
        describe_cublas();
        return STATUS_OK;
    }

    start_driver();
    if (strcmp(name, PROBE_DRIVER) == 0)
        describe_driver();
    for (int setting = 0; setting < ROUTE_SETTING_COUNT; setting++) {
        if (strcmp(name, route_setting_names[setting]) == 0)
            routes_measure((enum route_setting)setting);
    }
    for (int i = 0; i < FAULT_COUNT; i++) {
        if (strcmp(name, faults[i].name) == 0) {
            start_cublas(argv[2]);
            faults[i].provoke();
        }
    }
    return STATUS_OK;
}
