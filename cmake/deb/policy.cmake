# Changes the installed tree, before it is packed, to what Debian's policy asks for.
set(share ${CPACK_TEMPORARY_DIRECTORY}/usr/share)
set(manual ${share}/doc/hone)

file(REMOVE ${share}/hone/installed-files) # dpkg has a list of its own
file(RENAME ${share}/zsh/site-functions ${share}/zsh/vendor-completions)

file(READ ${manual}/LICENSE licence)
file(READ ${CMAKE_CURRENT_LIST_DIR}/linked-code.txt linked_code)
file(REMOVE ${manual}/LICENSE)
file(WRITE ${manual}/copyright "${licence}\n${linked_code}")
file(CREATE_LINK copyright ${manual}/LICENSE SYMBOLIC)

string(TIMESTAMP date "%a, %d %b %Y %H:%M:%S +0000" UTC)
file(WRITE ${manual}/changelog "hone (${CPACK_PACKAGE_VERSION}) unstable; urgency=medium

  * See CHANGELOG.md.

 -- ${CPACK_PACKAGE_CONTACT}  ${date}
")

file(GLOB pages ${share}/man/man1/*)
execute_process(COMMAND gzip -9n ${manual}/changelog ${pages} COMMAND_ERROR_IS_FATAL ANY)
