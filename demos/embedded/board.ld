/* The memory of an STM32F405, as on the Netduino Plus 2. */
MEMORY {
  FLASH (rx) : ORIGIN = 0x08000000, LENGTH = 1M
  RAM (rw) : ORIGIN = 0x20000000, LENGTH = 128K
}
ENTRY(reset)
SECTIONS {
  .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > FLASH
  .bss : { zeros_start = .; *(.bss*) . = ALIGN(4); zeros_end = .; } > RAM
  stack_top = ORIGIN(RAM) + LENGTH(RAM);
}
