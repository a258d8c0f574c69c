# The .deb and the .rpm. scripts/dist sets the rest in the environment: what is in them (STAGE),
# VERSION and ARCH.
set(CPACK_PACKAGE_NAME steptrace)
set(CPACK_PACKAGE_VERSION $ENV{VERSION})
set(CPACK_PACKAGE_FILE_NAME steptrace)
set(CPACK_PACKAGE_VENDOR "The steptrace authors")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Flight recorder for AI training and inference jobs")
set(CPACK_PACKAGE_DESCRIPTION
"steptrace records a job's steps, operators, collectives and memory with no
change to the job, and explains slow ranks, hangs, crashes and leaks.")
set(CPACK_INSTALLED_DIRECTORIES "$ENV{STAGE};/usr")

set(debian_x86_64 amd64)
set(debian_aarch64 arm64)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE ${debian_$ENV{ARCH}})
set(CPACK_DEBIAN_PACKAGE_RELEASE 1)
set(CPACK_DEBIAN_PACKAGE_MAINTAINER ${CPACK_PACKAGE_VENDOR})
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6 (>= 2.28)")
# Opened at run time, for native stacks.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libdw1, libstdc++6, libunwind8")
set(CPACK_DEBIAN_COMPRESSION_TYPE xz)

set(CPACK_RPM_FILE_NAME RPM-DEFAULT)
set(CPACK_RPM_PACKAGE_ARCHITECTURE $ENV{ARCH})
set(CPACK_RPM_PACKAGE_DESCRIPTION ${CPACK_PACKAGE_DESCRIPTION})
set(CPACK_RPM_PACKAGE_GROUP Development/Tools)
set(CPACK_RPM_PACKAGE_LICENSE "Apache-2.0 AND BSD-3-Clause AND Zlib AND blessing")
set(CPACK_RPM_PACKAGE_AUTOREQPROV no)
set(CPACK_RPM_PACKAGE_REQUIRES "libc.so.6(GLIBC_2.28)(64bit)")
set(CPACK_RPM_COMPRESSION_TYPE xz)
set(CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION /usr/share/bash-completion
  /usr/share/bash-completion/completions /usr/share/licenses /usr/share/man /usr/share/man/man1)
# Libraries are named by their files, which are the same in every distribution. The binaries stay
# as they are in the wheel, and get no links in /usr/lib/.build-id.
set(CPACK_RPM_SPEC_MORE_DEFINE "
Recommends: libdw.so.1()(64bit) libstdc++.so.6()(64bit) libunwind.so.8()(64bit)
%define __os_install_post %{nil}
%define _build_id_links none
%define _buildhost steptrace")
