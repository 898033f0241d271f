#include <stdio.h>

int main(void)
{
    return puts("stallscope " STALLSCOPE_VERSION) < 0;
}
