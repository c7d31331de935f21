/* A library that reaches cuBLAS only through another. */
int plugin_run(void);

int outer_run(void)
{
    return plugin_run();
}
