# Run by lockstep_embed: writes INPUT to OUTPUT as a C++ function called NAME.
file(READ ${INPUT} bytes HEX)
string(LENGTH "${bytes}" digits)
math(EXPR size "${digits} / 2")
string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${bytes}")
file(WRITE ${OUTPUT}
     "#include <string_view>\n"
     "namespace lockstep::embedded {\n"
     "std::string_view ${NAME}() { return {\"${escaped}\", ${size}}; }\n"
     "}\n")
