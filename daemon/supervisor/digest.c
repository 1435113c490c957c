#include "daemon/supervisor/digest.h"

#include <openssl/evp.h>

bool digest_parts(const Str *parts, size_t count, uint8_t digest[DIGEST_SIZE]) {
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool digested = context && EVP_DigestInit_ex(context, EVP_sha256(), NULL);
    for (size_t i = 0; i < count && digested; i++)
        digested = EVP_DigestUpdate(context, parts[i].data, parts[i].size);
    digested = digested && EVP_DigestFinal_ex(context, digest, NULL);
    EVP_MD_CTX_free(context);
    return digested;
}
