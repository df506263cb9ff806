add_executable(clang driver.cpp)
target_link_libraries(clang Support)
