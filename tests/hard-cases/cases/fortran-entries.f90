! ENTRY statements share one body, SELECT CASE and a computed GO TO become jump tables, and an
! internal procedure that is passed on is called through a trampoline on an executable stack.
! build: link=pie,nopie flags="-std=legacy -fno-inline -Wl,-z,execstack"
subroutine stir(h, k)
  integer(8) :: h, k
  h = ieor(h, ishft(h, 13))
entry fold(h, k)
  h = ieor(h, ishft(h, -7))
  go to (10, 20, 30, 40, 50, 60), int(iand(k, 7_8))
  h = ieor(h, k)
10 h = ieor(h, ishft(h, 17))
  return
20 h = not(h)
30 h = ishftc(h, 5)
  return
40 h = ieor(h, 977_8)
50 h = ishftc(h, 29)
60 h = ieor(h, ishft(k, 3))
end subroutine

subroutine repeat_step(step, times)
  external step
  integer(8) :: times, i
  do i = 1, times
    call step(i)
  end do
end subroutine

program entries
  integer(8) :: h
  h = 88172645463325252_8
  call repeat_step(step, 1000000_8)
  print '(a, z16.16)', 'entries ', h
contains
  subroutine step(i)
    integer(8) :: i
    select case (iand(h, 7_8))
    case (0)
      call stir(h, i)
    case (1)
      call fold(h, i)
    case (2)
      h = ieor(ishftc(h, 3), i)
    case (3)
      h = ishftc(h, 11)
    case (4)
      h = not(ishftc(h, 7))
    case default
      call stir(h, i + 1)
    end select
  end subroutine
end program
