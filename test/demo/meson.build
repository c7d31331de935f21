executable('demo', 'demo.c', dependencies: test_support)
