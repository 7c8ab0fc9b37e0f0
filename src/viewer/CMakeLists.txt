set(web ${PROJECT_SOURCE_DIR}/web/src)
set(assets ${PROJECT_BINARY_DIR}/generated/web)
file(GLOB web_sources CONFIGURE_DEPENDS ${web}/*)
add_custom_command(OUTPUT ${assets}/main.js ${assets}/style.css
  COMMAND ${ESBUILD} ${web}/main.ts ${web}/style.css --bundle --minify --target=es2022
    --log-level=warning --outdir=${assets}
  DEPENDS ${web_sources})

dowse_library(viewer USES dowse_analysis nlohmann_json::nlohmann_json PkgConfig::httplib ZLIB::ZLIB)
set_source_files_properties(page.cc PROPERTIES
  OBJECT_DEPENDS "${assets}/main.js;${assets}/style.css"
  COMPILE_DEFINITIONS DOWSE_ASSETS="${assets}"
  SKIP_PRECOMPILE_HEADERS ON SKIP_UNITY_BUILD_INCLUSION ON)
