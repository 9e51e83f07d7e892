# Only the headers: each library is loaded by the process that converts with it.
lockstep_find_headers(stb stb/stb_image.h)
lockstep_find_headers(webp webp/decode.h)
lockstep_find_headers(gumbo gumbo.h)
find_package(Iconv REQUIRED)
target_link_libraries(lockstep_server PRIVATE stb webp gumbo Iconv::Iconv)
