#include "support/check.h"

#include "base/secrets.h"
#include "ring/storage_limit.h"

static void secrets_are_masked_and_the_rest_is_kept(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"t.py|--token=abc|--lr|3", "t.py --token=*** --lr 3"},
        {"t|--password|two words|x", "t --password *** x"},
        {"t|--hf-token|-abc|--apiKey=a b", "t --hf-token *** --apiKey=***"},
        {"t|--auth|--token|abc", "t --auth *** ***"},
        {"env|AWS_SECRET_ACCESS_KEY=a/b|KEY=v|A=1", "env AWS_SECRET_ACCESS_KEY=*** KEY=*** A=1"},
        {"t|s3://me:p@s/s@host/data|http://h:80/x", "t s3://***@host/data http://h:80/x"},
        {"t|--url=https://h/x?a=1&sig=abc&b=2", "t --url=https://h/x?a=1&sig=***"},
        {"sh|-c|t --secret 'a b'; ls|x", "sh -c t --secret '*** x"},
        {"t|{\"db\": {\"password\": \"a\"}}", "t {\"db\": {\"password\":***"},
        {"t|+wandb.api_key=abc|-H|Authorization: Basic abc",
         "t +wandb.api_key=*** -H Authorization:***"},
        {"t|hf_abcdefghijklmnopqrstuvwxyz|hf_model", "t *** hf_model"},
        {"t|--tokenizer|gpt2|--max-tokens=5|key|数据",
         "t --tokenizer gpt2 --max-tokens=5 key 数据"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char words[128], line[128];
        size_t size = strlen(cases[i][0]) + 1;
        for (size_t at = 0; at < size; at++)
            words[at] = (char)(cases[i][0][at] == '|' ? '\0' : cases[i][0][at]);
        secrets_mask_command((struct text){words, size}, line, sizeof line);
        assert_string_equal(line, cases[i][1]);
        secrets_mask_command((struct text){words, size}, line, 8);
        assert_true(strlen(line) == 7 && strncmp(line, cases[i][1], 7) == 0);
    }
}

static void storage_limits_are_sizes(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        int64_t bytes;
    } cases[] = {{"200MB", 200000000},
                 {"1.5GiB", 1610612736},
                 {"2g", 2000000000},
                 {"1000000", 1000000},
                 {".5 TB", 500000000000},
                 {"999KB"},
                 {"0"},
                 {"-1GB"},
                 {"MB"},
                 {"1.2.3MB"},
                 {"5XB"},
                 {"99999999999999999999999TB"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int64_t bytes;
        struct error err;
        assert_int_equal(storage_limit_parse(cases[i].text, &bytes, &err), cases[i].bytes ? 0 : -1);
        assert_int_equal(bytes, cases[i].bytes ? cases[i].bytes : DEFAULT_STORAGE_LIMIT);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(secrets_are_masked_and_the_rest_is_kept),
        cmocka_unit_test(storage_limits_are_sizes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
