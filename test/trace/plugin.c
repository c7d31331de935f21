/* Built twice, alike but for the function's name, so that both have a call at one address. */
#include <cuda.h>

int PLUGIN_FUNCTION(void)
{
    int count = 0;
    return cuDeviceGetCount(&count) == CUDA_SUCCESS ? count : -1;
}
