# Joins the files of src/report/page into one, and embeds that as hone_page. The scripts share one
# scope; main.js starts them, so it comes last.
set(page_folder ${PROJECT_SOURCE_DIR}/src/report/page)

function(join_page_files result)
    set(joined "")
    foreach(name ${ARGN})
        file(READ ${page_folder}/${name} text)
        string(APPEND joined "${text}")
        set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page_folder}/${name})
    endforeach()
    set(${result} "${joined}" PARENT_SCOPE)
endfunction()

join_page_files(styles page.css lists.css pictures.css analysis.css)
join_page_files(scripts
    elements.js format.js data.js route.js list.js table.js viewport.js layers.js
    functions.js modules.js function.js assembly.js source.js graph.js calls.js
    flame.js coverage.js counted.js placement.js schedules.js analysis.js main.js)
configure_file(${page_folder}/page.html page.html @ONLY)
hone_embed_file(hone_page ${PROJECT_BINARY_DIR}/page.html ${PROJECT_BINARY_DIR}/page.html)
