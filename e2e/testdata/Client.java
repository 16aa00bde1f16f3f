import java.io.FileInputStream;
import java.net.InetAddress;
import java.net.Socket;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;
import javax.net.ssl.*;

/** Usage: Client PORT [BUNDLE NAME]... Connects to that port on loopback as each name, and prints whether it accepts the server. */
public class Client {
  public static void main(String[] args) throws Exception {
    for (int i = 1; i < args.length; i += 2) {
      KeyStore roots = KeyStore.getInstance("PKCS12");
      roots.load(null, null);
      for (var root : CertificateFactory.getInstance("X.509").generateCertificates(new FileInputStream(args[i]))) {
        roots.setCertificateEntry("root-" + roots.size(), root);
      }
      TrustManagerFactory trust = TrustManagerFactory.getInstance("PKIX");
      trust.init(roots);
      SSLContext context = SSLContext.getInstance("TLS");
      context.init(null, trust.getTrustManagers(), null);

      Socket plain = new Socket(InetAddress.getByName("127.0.0.1"), Integer.parseInt(args[0]));
      try (SSLSocket socket = (SSLSocket) context.getSocketFactory().createSocket(plain, args[i + 1], plain.getPort(), true)) {
        SSLParameters parameters = socket.getSSLParameters();
        parameters.setEndpointIdentificationAlgorithm("HTTPS");
        socket.setSSLParameters(parameters);
        socket.startHandshake();
        System.out.println("accepted");
      } catch (SSLHandshakeException refusal) {
        System.out.println("refused");
      }
    }
  }
}
