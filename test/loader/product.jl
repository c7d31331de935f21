# Multiplies pool operands on two devices through ccall, as CUDA.jl does, and then has the library
# named by the first argument do the same. Julia opens both with RTLD_DEEPBIND.
const driver = "libcuda.so.1"
const cublas = "libcublas.so.13"
const plugin = ARGS[1]
const Handle = Ptr{Cvoid}
const n = 64

ok(status) = status == 0 || error("status $status")

function upload(matrix)
    address = Ref{Handle}()
    ok(@ccall driver.cuMemAllocAsync(address::Ref{Handle}, sizeof(matrix)::Csize_t, C_NULL::Handle)::Cint)
    ok(@ccall driver.cuMemcpyHtoD_v2(address[]::Handle, matrix::Ptr{Float64}, sizeof(matrix)::Csize_t)::Cint)
    address[]
end

context, xt = Ref{Handle}(), Ref{Handle}()
ok(@ccall driver.cuInit(0::Cuint)::Cint)
ok(@ccall driver.cuDevicePrimaryCtxRetain(context::Ref{Handle}, 0::Cint)::Cint)
ok(@ccall driver.cuCtxSetCurrent(context[]::Handle)::Cint)
ok(@ccall cublas.cublasXtCreate(xt::Ref{Handle})::Cint)
ok(@ccall cublas.cublasXtDeviceSelect(xt[]::Handle, 2::Cint, Cint[0, 1]::Ptr{Cint})::Cint)
ok(@ccall cublas.cublasXtSetBlockDim(xt[]::Handle, (n ÷ 2)::Cint)::Cint)

result = zeros(n, n)
a, b, c = upload(fill(2.0, n, n)), upload(fill(3.0, n, n)), upload(result)
status = @ccall cublas.cublasXtDgemm(
    xt[]::Handle, 0::Cint, 0::Cint, n::Csize_t, n::Csize_t, n::Csize_t, 1.0::Ref{Float64},
    a::Handle, n::Csize_t, b::Handle, n::Csize_t, 0.0::Ref{Float64}, c::Handle, n::Csize_t)::Cint
ok(@ccall driver.cuMemcpyDtoH_v2(result::Ptr{Float64}, c::Handle, sizeof(result)::Csize_t)::Cint)
println("ccall: ", status != 0 ? "status $status" : result == fill(6.0n, n, n) ? "right" : "wrong")
flush(stdout)

ok(@ccall plugin.plugin_run()::Cint)
