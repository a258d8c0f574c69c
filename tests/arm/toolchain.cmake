# Cross-builds for aarch64. ARM_SYSROOT, in the environment, is what `scripts/arm-env sysroot` prints.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
# As Fedora and Ubuntu build by default. The emulated processor checks the signed return addresses.
set(CMAKE_C_FLAGS_INIT -mbranch-protection=standard)
set(CMAKE_FIND_ROOT_PATH $ENV{ARM_SYSROOT})
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -cpu max,pauth-impdef=on -L $ENV{ARM_SYSROOT})
