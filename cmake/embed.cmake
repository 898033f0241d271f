# Writes the text file INPUT as a C string, named after the file, into the header OUTPUT.
get_filename_component(name ${INPUT} NAME)
string(MAKE_C_IDENTIFIER ${name} name)
file(READ ${INPUT} hex HEX)
string(REGEX REPLACE "(..)" "'\\\\x\\1'," bytes "${hex}")
file(WRITE ${OUTPUT} "static const char ${name}[] = {${bytes}0};\n")
