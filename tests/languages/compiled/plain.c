/* A program that knows nothing of weir, and leaves its output in the buffer until it ends. */
#include <stdio.h>

int main(void) {
    int found, number;
    while ((found = scanf(" {\"n\":%d}", &number)) == 1)
        printf("{\"twice\":%d}\n", 2 * number);
    return found != EOF;
}
