executable('property', 'property.c', 'property_case.c', dependencies: test_support)
